"""The network, its specification and its files."""
