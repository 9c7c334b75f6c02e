# As wav2vec_frozen, and a ladder network denoises the input, embedding and logits of all clips, labelled or not.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 8  # the top layers of this checkpoint serve speech recognition, not emotion
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
    ladder:
      class_path: ssl_ser.objectives.Ladder
      init_args: {weight: 1, noise: 0.5, costs: [1, 1, 1]}
  optimisation:
    head_lr: 0.002
data:
  batch_seconds: 160  # half of it unlabelled, if there is such audio
  min_epoch_steps: 20  # so that few labels do not mean few steps
checkpoints:
  select: last
trainer:
  max_epochs: 10
