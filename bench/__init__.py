"""Benchmarks. Each module measures Strix beside a peer, in the same run."""
