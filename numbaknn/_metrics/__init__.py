"""The metrics. `table` lists them all, and every other list of metrics comes from it.

A metric has up to four kernels, which the engine reaches through their addresses:

    row  --transform-->  point  --embedding-->  coordinates

Its reference distance takes two points. Screens work on coordinates, under the metric's `Traits`.
Most metrics need neither map. The fourth kernel, `across`, measures many narrow pairs at once.
"""
