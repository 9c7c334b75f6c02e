# Go on pretraining wav2vec2 with its masked contrastive task: on any audio (--data.unlabelled), or on the training
# speakers of a labelled corpus (--data.train). The run's folder is an encoder for any other recipe.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 6  # the top layers of this checkpoint serve speech recognition
    tuned_layers: all
  layer_pooling: ssl_ser.models.layer_pooling.JoinedLayers
  objectives:
    contrastive:
      class_path: ssl_ser.objectives.MaskedContrastive
      init_args: {mask_share: 0.65, negatives: 100, diversity: 0.1}
    probe:  # with labels in --data.train, it judges the encoder at the end
      class_path: ssl_ser.objectives.RidgeProbe
      init_args: {optional: true}
  optimisation:
    encoder_lr: 5.0e-5
checkpoints:
  patience: null
trainer:
  max_epochs: 10
