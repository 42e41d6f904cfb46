"""The measurements behind the manual's figures. In tests/: python -m benchmarks.NAME"""
