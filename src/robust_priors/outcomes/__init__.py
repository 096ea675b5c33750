"""What is predicted. Each kind checks its values, gives its loss, and measures predictions."""
