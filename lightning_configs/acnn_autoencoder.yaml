# The attentive CNN, with a frozen autoencoder's vector beside its own (Neumann and Vu). Give a spectrogram_autoencoder
# run as --model.encoder.checkpoint; without one, the autoencoder is fitted to the training audio first.
model:
  encoder:
    class_path: ssl_ser.encoders.spectrogram.AttentiveCNN
    init_args:
      checkpoint: null
      autoencoder: {class_path: ssl_ser.encoders.spectrogram.RecurrentAutoencoder}
  layer_pooling:
    class_path: ssl_ser.models.layer_pooling.JoinedLayers
    init_args: {dropout: 0.5}
  trim_silence: true
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {label_smoothing: 0.1}
  optimisation: {encoder_lr: 1.0e-3, head_lr: 3.0e-3}
data:
  batch_seconds: 60
checkpoints:
  select: last  # a few validation speakers pick an epoch mostly by chance
trainer:
  max_epochs: 20
