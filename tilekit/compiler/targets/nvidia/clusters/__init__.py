"""Clusters: thread blocks that run side by side, and reach each other's shared memory."""
