# litellm --config examples/litellm_proxy/config.yaml --host 127.0.0.1
# Without --host, the proxy listens on every interface.

model_list:
  - model_name: vote
    litellm_params:
      model: diversekit/vote
      allowed_openai_params: [reasoning_effort, thinking, verbosity]
  - model_name: diverse
    litellm_params:
      model: diversekit/diverse
      allowed_openai_params: [reasoning_effort, thinking, verbosity]

litellm_settings:
  custom_provider_map:
    - provider: diversekit
      custom_handler: pipelines.handler

router_settings:
  num_retries: 0  # LLM retries single requests. A retry here would repeat the whole vote.

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  cancel_on_disconnect: true
