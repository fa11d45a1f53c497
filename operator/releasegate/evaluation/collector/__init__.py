"""The built-in collector: send a dataset to a model endpoint, score the responses and write result rows."""
