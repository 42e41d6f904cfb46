"""A policy chooses the next trials from the samples alone, so that a resumed run just goes on."""

# Defining a policy makes it known by its name.
from fabdiff.runner.policies import checking_patch, comparing, counting, surveying

__all__ = ["checking_patch", "comparing", "counting", "surveying"]
