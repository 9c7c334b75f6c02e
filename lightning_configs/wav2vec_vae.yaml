# As wav2vec_frozen, and the projection is also the encoder of a variational autoencoder of all clips, labelled or not.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 8  # the top layers of this checkpoint serve speech recognition, not emotion
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
    autoencoder:
      class_path: ssl_ser.objectives.VariationalAutoencoder
      init_args: {weight: 3, beta: 0.1}
  optimisation:
    head_lr: 0.002
data:
  batch_seconds: 160  # half of it unlabelled, if there is such audio
  min_epoch_steps: 20  # so that few labels do not mean few steps
checkpoints:
  select: last
trainer:
  max_epochs: 10
