"""What the pipeline measures about itself: quality, label-free drift and stuck sensors."""
