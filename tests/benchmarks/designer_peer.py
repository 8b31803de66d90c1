"""Runs NVIDIA's data-designer, with the Python of an environment that has it.

    PEER/bin/python tests/benchmarks/designer_peer.py JOB.json

The job names `url`, `model`, `prompt` (Jinja), `rows`, `out` and `concurrency`, and may have
`seed_file`, `categories`, `schema` and `params`. It prints the seconds that the rows took.
`TIKTOKEN_CACHE_DIR` must hold cl100k_base, as LiteLLM's `litellm_core_utils/tokenizers` does.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path


def loopback_only(event, args):
    host = None
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    if host not in (None, "127.0.0.1", b"127.0.0.1"):
        raise OSError(f"The peer may not reach {host}.")


def run(job, folder):
    import data_designer.config as dd
    from data_designer.interface import DataDesigner

    provider = dd.ModelProvider(name="own", endpoint=job["url"], api_key="none")
    settings = dd.ChatCompletionInferenceParams(
        max_parallel_requests=job["concurrency"], **job.get("params", {})
    )
    model = dd.ModelConfig(
        alias="model",
        model=job["model"],
        provider="own",
        inference_parameters=settings,
        skip_health_check=True,
    )
    designer = DataDesigner(folder, model_providers=[provider], auto_configure_logging=False)
    designer.set_run_config(dd.RunConfig(otel_metrics_port=None, display_tui=False))
    builder = dd.DataDesignerConfigBuilder(model_configs=[model])
    if "seed_file" in job:
        builder.with_seed_dataset(dd.LocalFileSeedSource(path=job["seed_file"]))
    for name, values in job.get("categories", {}).items():
        params = dd.CategorySamplerParams(values=values)
        builder.add_column(
            dd.SamplerColumnConfig(name=name, sampler_type="category", params=params)
        )
    column = {"name": "response", "model_alias": "model", "prompt": job["prompt"]}
    if "schema" in job:
        builder.add_column(dd.LLMStructuredColumnConfig(**column, output_format=job["schema"]))
    else:
        builder.add_column(dd.LLMTextColumnConfig(**column))

    start, cpu, took = time.perf_counter(), time.process_time(), {}

    def written(path):  # Its analysis of the finished rows is not counted.
        took.update(seconds=time.perf_counter() - start, cpu=time.process_time() - cpu)

    made = designer.create(builder, num_records=job["rows"], on_batch_complete=written)
    frame = made.load_dataset()
    frame.to_json(job["out"], orient="records", lines=True)
    return took | {"rows": len(frame)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            NEMO_TELEMETRY_ENABLED="false",
            NEMO_TELEMETRY_ENDPOINT="http://127.0.0.1:9",
            HF_HUB_OFFLINE="1",
            HF_HUB_DISABLE_TELEMETRY="1",
            DATA_DESIGNER_HOME=home,
        )
        sys.addaudithook(loopback_only)
        sys.path.pop(0)  # The modules beside this one must not stand in for the peer's.
        print(json.dumps(run(json.loads(Path(sys.argv[1]).read_text()), Path(home, "artifacts"))))
