"""Readers and writers of the formats that data sets come in, and class lists."""
