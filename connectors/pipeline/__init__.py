"""Records, decoding, the join and the state store, with no client library in sight."""
