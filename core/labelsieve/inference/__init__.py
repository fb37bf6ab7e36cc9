"""The statistics of label quality. Arrays in, arrays out."""
