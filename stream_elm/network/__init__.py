"""The mathematics, on arrays only. Internal."""
