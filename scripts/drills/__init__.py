"""Fault drills: real proxies and stores, a retrying load, and a backend that counts. Run through scripts/chaos."""
