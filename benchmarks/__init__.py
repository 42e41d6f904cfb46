"""The measurements behind the manual's figures. `ci/bench NAME [ARGS]` runs one."""
