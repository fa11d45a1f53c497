"""Evidence collection from a preview of a model."""
