"""Nonlinear autoregressive models with exogenous inputs (NARX), for any plant."""
