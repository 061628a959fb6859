"""Ray: the connection, its resources, shared storage, and batch work on Ray Data."""
