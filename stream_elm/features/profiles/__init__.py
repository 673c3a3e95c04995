"""The stage that learns about tokens from labels: keys' profiles, and the wide model.

A key's profile is the share of each class among its rows. The wide model is a logistic regression
with a weight for each token. They share their tables, so that a key is looked up once for both.
"""
