"""From the bytes of a message to an event or a label."""
