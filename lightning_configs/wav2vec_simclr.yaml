# Go on pretraining wav2vec2 by matching two augmented views of each clip, with data as for wav2vec_contrastive.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 6  # the top layers of this checkpoint serve speech recognition
    tuned_layers: all
  augmentation: {crop: 0.6, noise: 0.5, reverberation: 0.3, telephone: 0.2}  # they make the task
  layer_pooling: ssl_ser.models.layer_pooling.JoinedLayers
  objectives:
    contrastive:
      class_path: ssl_ser.objectives.UtteranceContrastive
    probe:  # with labels in --data.train, it judges the encoder at the end
      class_path: ssl_ser.objectives.RidgeProbe
      init_args: {optional: true}
  optimisation:
    encoder_lr: 5.0e-5
checkpoints:
  patience: null
trainer:
  max_epochs: 10
