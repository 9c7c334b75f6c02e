# As wav2vec_frozen, and a conditional GAN, trained on blends of clips, adds synthetic vectors to the scarce classes.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 8  # the top layers of this checkpoint serve speech recognition, not emotion
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
    gan:
      class_path: ssl_ser.objectives.ConditionalGan
      init_args: {synthetic: 1, mixup: 0.4}
  optimisation:
    head_lr: 0.002
data:
  batch_seconds: 160
  min_epoch_steps: 20  # so that few labels do not mean few steps
checkpoints:
  select: last
trainer:
  max_epochs: 10
