"""Made-up scanner screens around real and simulated echoes, to train the finders on."""
