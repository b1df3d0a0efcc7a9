"""Count a workspace's populations in many files with FlowKit. Usage: WORKSPACE FILE....

It prints the sum of the counts, and the seconds that it took after the imports.
"""

import json
import sys
import time

import flowkit

start = time.perf_counter()
workspace_file, *files = sys.argv[1:]
workspace = flowkit.Workspace(
    workspace_file, fcs_samples=[flowkit.Sample(file, subsample=0) for file in files]
)
workspace.analyze_samples(cache_events=True, use_mp=False)
events = int(workspace.get_analysis_report()["count"].sum())
print(json.dumps({"events": events, "seconds": time.perf_counter() - start}))
