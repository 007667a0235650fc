"""A stand-in for a GPU: tensors that compute on the CPU, claim another device, and are as strict as CUDA's.

It shows that a model keeps its tensors on one device, takes no compiled kernel there, and when it waits for the device.
It says nothing of CUDA's own kernels or speed.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
aten = torch.ops.aten
_READING = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten._unique2, aten.bincount, aten.equal}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        remote = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        remote.held = held
        return remote

    @classmethod
    def __torch_dispatch__(cls, *_, **__):
        raise AssertionError("It is used outside `PretendGpu`.")


class _Factories(TorchFunctionMode):
    """These would drop their data before it reaches the dispatcher."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.tensor and options.get("device") in (DEVICE, DEVICE.type):
            return function(*arguments, **options | {"device": "cpu"}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(arguments[0], Remote):
            indices = tree_map(_as_tensor, arguments[1], is_leaf=lambda each: isinstance(each, list))
            arguments = (arguments[0], indices, *arguments[2:])
        return function(*arguments, **options)


def _as_tensor(index):
    return torch.tensor(index) if isinstance(index, list) or getattr(index, "__array_interface__", None) else index


class PretendGpu(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits, self._factories = [], _Factories()
        """The operations that would have made the host wait."""

    def __enter__(self):
        self._factories.__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._factories.__exit__(*error)

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options, kind = dict(options or {}), function.overloadpacket
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        remote = {id(each.held): each for each in tensors if isinstance(each, Remote)}
        local = [each for each in tensors if not isinstance(each, Remote) and each.dim()]
        ends_there = options["device"] == DEVICE if options.get("device") else bool(remote)
        if not (remote or ends_there):
            return function(*arguments, **options)
        copies = kind in (aten._to_copy, aten.copy_) and bool(local or not ends_there)
        indexes = kind in _INDEXING and isinstance(arguments[0], Remote)
        assert not (remote and local) or copies or indexes, f"{function} mixes devices."
        masks = indexes and any(each is not None and each.dtype == torch.bool for each in arguments[1])
        unsized = kind is aten.repeat_interleave and options.get("output_size") is None
        sends = ends_there and options.get("non_blocking")
        if kind in _READING or masks or unsized or (indexes and local) or (copies and not sends):
            self.waits.append(str(function))
        if options.get("device"):
            options["device"] = torch.device("cpu")
        held_arguments, held_options = tree_map(lambda each: getattr(each, "held", each), (arguments, options))
        result = function(*held_arguments, **held_options)
        if torch.Tag.inplace_view in function.tags:  # The wrapper's own shape has to follow.
            with no_dispatch():
                function(*arguments, **options)
        if kind is aten._to_copy and not ends_there:
            return result

        def wrap(each):
            if not isinstance(each, torch.Tensor):
                return each
            return remote[id(each)] if function._schema.is_mutable and id(each) in remote else Remote(each)

        return tree_map(wrap, result)
