"""How long a launch takes, from its compiled code and a few of its programs. No GPU, and no tensor's memory.

`code` counts each op's instructions, and `schedule` does so again from the machine's own where they can be read. `walk`
computes only what decides branches and addresses, for a sample of programs and iterations; `control` and `traffic` read
from it how often each block runs and which bytes move. `replay` or `chain` times one program that has a multiprocessor
to itself, `crowding` adds what programs cost one another, and `model` joins them. Every figure of a card comes from the
target's `Speeds`. Where a pass has parted thread blocks from programs, a "program" in this package is a thread block.
"""
