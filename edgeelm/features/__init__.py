"""Descriptions of what turns raw inputs into regressors."""
