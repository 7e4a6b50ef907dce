"""Recorded channel data, in any of the layouts that are read."""

from pathlib import Path

import h5py

from sonoloop.acoustics.channel_data import ChannelData
from sonoloop.files.formats.must import read_must
from sonoloop.files.formats.zea_channels import read_zea_channels


def read_channel_data(path: Path) -> ChannelData:
    """A MATLAB file in MUST's layout, or a zea file with `raw_data`."""
    is_zea = path.suffix.lower() != ".mat" and path.is_file() and h5py.is_hdf5(path)
    return read_zea_channels(path) if is_zea else read_must(path)
