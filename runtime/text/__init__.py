"""Text handling that training and translation must do alike."""
