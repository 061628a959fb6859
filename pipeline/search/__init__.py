"""The search for networks and tricks, on Ray Tune."""
