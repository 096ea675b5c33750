"""The tools that judge a model: on new rows, on held-out rows, and on samples of its own."""
