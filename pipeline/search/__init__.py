"""The search for networks and tricks, and the tables of the paper, on Ray Tune."""
