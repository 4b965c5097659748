"""Several state dicts as one, for a model or a checkpoint that is made of stages."""

from collections.abc import Mapping

from findling.core.modelfile import StateDict


def bundle(members: Mapping[str, StateDict]) -> StateDict:
    """One state dict, in which each member's arrays are named `member/array`."""
    arrays = {
        f"{name}/{key}": array
        for name, member in members.items()
        for key, array in member.arrays.items()
    }
    return StateDict({name: member.header for name, member in members.items()}, arrays)


def unbundle(contents: StateDict) -> dict[str, StateDict]:
    """The inverse of `bundle`."""
    members = {name: StateDict(header, {}) for name, header in contents.header.items()}
    for path, array in contents.arrays.items():
        name, _, key = path.partition("/")
        members[name].arrays[key] = array
    return members
