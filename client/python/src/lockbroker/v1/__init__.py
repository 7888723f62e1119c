"""Stubs generated from broker.proto."""
