"""The five custom resources as pydantic models, from which the CRDs and the reference are generated."""
