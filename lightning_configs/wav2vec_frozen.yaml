# A small network on a frozen encoder, with the emotion loss alone: the baseline for the autoencoders and the GAN.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 8  # the top layers of this checkpoint serve speech recognition, not emotion
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
  optimisation:
    head_lr: 0.002
data:
  batch_seconds: 160
  min_epoch_steps: 20  # so that few labels do not mean few steps
checkpoints:
  select: last
trainer:
  max_epochs: 10
