"""The loop on channel data: element signals in, the next transmits' delays and gains out."""
