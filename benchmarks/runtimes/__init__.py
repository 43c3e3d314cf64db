"""One module per runtime, with the configurations in which it is benchmarked.

Each uses the runtime's public Python interface, and imports it only in the worker process.
"""
