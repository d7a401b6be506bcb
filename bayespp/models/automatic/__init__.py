"""The automatic model: a stack of unlike members, from which each draw takes one."""
