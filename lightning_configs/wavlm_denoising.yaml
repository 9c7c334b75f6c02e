# As hubert_masked, but other speech or noise is laid over some clips, and the units come from the clean ones.
model:
  encoder:
    checkpoint: microsoft/wavlm-base-plus
    tuned_layers: all
  layer_pooling: ssl_ser.models.layer_pooling.JoinedLayers
  objectives:
    units:
      class_path: ssl_ser.objectives.MaskedUnits
      init_args: {units: 100, layer: null, overlap: 0.2, noise_share: 0.1}
    probe:  # with labels in --data.train, it judges the encoder at the end
      class_path: ssl_ser.objectives.RidgeProbe
      init_args: {optional: true}
  optimisation:
    encoder_lr: 5.0e-5
checkpoints:
  patience: null
trainer:
  max_epochs: 10
