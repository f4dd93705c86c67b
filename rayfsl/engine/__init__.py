"""What one worker does: embed, measure, score and fine-tune. None of it needs Ray."""
