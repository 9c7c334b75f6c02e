# Tune all of HuBERT above its convolutions. This wants a GPU.
model:
  encoder:
    checkpoint: facebook/hubert-base-ls960
    tuned_layers: all
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {class_weights: true, label_smoothing: 0.1}
  optimisation:
    encoder_lr: 3.0e-5
trainer:
  max_epochs: 20
