# Train low-rank adapters in every layer of WavLM: small checkpoints, and less memory than tuning the weights.
model:
  encoder:
    checkpoint: microsoft/wavlm-base-plus
    tuned_layers: all
    lora_rank: 8
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {class_weights: true, label_smoothing: 0.1}
  optimisation:
    encoder_lr: 3.0e-4
trainer:
  max_epochs: 20
