"""The experts, each of which gives every class a score, and the blend that joins their scores."""
