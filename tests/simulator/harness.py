"""Runs a few lines of PTX as a kernel, in the simulator or on a GPU.

The lines find the thread in `t`, the program in `pid`, shared memory in `smem` (aligned to 1024), the arrays
in `in` and `out`, and a tensor map's address in `map`. `%r`, `%h`, `%rd` and `%p` are theirs to use.
"""

import ctypes
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from tilekit.memory import AddressSpace, HostLaunch, Storage
from tilekit.simulator import SimulationError, TensorMapValue, simulate

IN, OUT = 0x10_0000_0000, 0x20_0000_0000
TEMPLATE = """.version 8.7
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 pool[];
{declarations}
.visible .entry probe(.param .u64 in_param, .param .u64 out_param{map_parameter}) .reqntid {threads}{cluster} {{
.reg .pred %p<16>; .reg .b16 %h<16>; .reg .b32 %r<160>, t, pid, smem; .reg .b64 %rd<32>, in, out, map, here;
ld.param.u64 in, [in_param]; ld.param.u64 out, [out_param];
mov.u32 t, %tid.x; mov.u32 pid, %ctaid.x; mov.u32 smem, pool;{map_address}
{body}
}}
"""


@dataclass(frozen=True)
class Kernel:
    """`tensor_map.address` is `IN` or `OUT`, plus any offset."""

    body: str
    threads: int = 32
    data: np.ndarray = field(default_factory=lambda: np.arange(1024, dtype=np.uint32))
    words: int = 0  # Of output; by default, one for each thread.
    programs: int = 1
    shared_bytes: int = 4096
    tensor_map: TensorMapValue | None = None
    declarations: str = ""
    target: str = "sm_90a"
    cluster: int = 1

    @property
    def ptx(self):
        """`[out + 4*t + 8]` and the like are written out, for brevity in the tests."""

        def write_out(found):
            before, base, scale, index, offset, after = found.groups(default="")
            if base == "smem":
                return f"mad.lo.u32 %r159, {index}, {scale}, smem; {before}[%r159{offset}]{after}"
            return f"mad.wide.u32 here, {index}, {scale}, {base}; {before}[here{offset}]{after}"

        return TEMPLATE.format(
            declarations=self.declarations,
            target=self.target,
            threads=self.threads,
            cluster=f" .reqnctapercluster {self.cluster}" if self.cluster > 1 else "",
            map_parameter=", .param .align 64 .b8 map_param[128]" if self.tensor_map else "",
            map_address=" mov.b64 map, map_param; cvta.param.u64 map, map;" if self.tensor_map else "",
            body=re.sub(r"([^;:\n]*)\[(in|out|smem) \+ (\d+)\*([\w%]+)( \+ \d+)?\]([^;]*;)", write_out, self.body),
        )

    def _blank_output(self):
        return np.zeros(self.words or self.threads * self.programs, np.uint32)

    def simulate(self, **options):
        out = self._blank_output()
        memory = AddressSpace([Storage(IN, self.data.ravel().view(np.uint8).copy()), Storage(OUT, out.view(np.uint8))])
        launch = HostLaunch((self.programs, 1, 1), (IN, OUT), memory)
        maps = [self.tensor_map] if self.tensor_map else []
        resources = {"threads": self.threads, "shared_bytes": self.shared_bytes, "tensor_maps": maps}
        simulate(self.ptx, launch, entry="probe", **resources, **options)
        return out

    def fault(self, **options):
        with pytest.raises(SimulationError) as raised:
            self.simulate(**options)
        return raised.value

    def run_on_gpu(self):
        from cuda.bindings.driver import cuLaunchKernel

        from tilekit.runtime.arguments.encoding import MapValues
        from tilekit.runtime.backends.cuda import driver, tensor_maps

        driver.activate(0)
        function = driver.function_in(driver.load_ptx(self.ptx, "probe"), "probe")
        data, out = np.ascontiguousarray(self.data), self._blank_output()
        with driver.allocation(0, data.nbytes) as source, driver.allocation(0, out.nbytes) as target:
            driver.upload(data.ctypes.data, source, data.nbytes)
            driver.upload(out.ctypes.data, target, out.nbytes)
            parameters = [ctypes.c_uint64(source), ctypes.c_uint64(target)]
            if value := self.tensor_map:
                moved = value.address + (source - IN if value.address < (IN + OUT) // 2 else target - OUT)
                encoded = tensor_maps.encode(MapValues(*[*vars(replace(value, address=moved)).values()][:6]))
                parameters.append(ctypes.create_string_buffer(encoded))
            pointers = (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))
            shape = self.programs, 1, 1, self.threads, 1, 1, self.shared_bytes
            (status,) = cuLaunchKernel(function, *shape, 0, ctypes.addressof(pointers), 0)
            assert not status, status
            driver.synchronize()
            driver.download(target, out.ctypes.data, out.nbytes)
        return out
