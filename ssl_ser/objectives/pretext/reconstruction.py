"""An autoencoder's task: to write a spectrogram again from one vector."""

from ssl_ser.encoders.spectrogram.autoencoder import Decoder, RecurrentEncoder
from ssl_ser.encoders.spectrogram.sequences import spread_over_frames, weighted_means
from ssl_ser.errors import require
from ssl_ser.models.model import EmotionModel
from ssl_ser.objectives.base import Loss, Step
from ssl_ser.objectives.pretext.base import Pretext, direction


class Reconstruction(Pretext):
    """The squared error of a recurrent decoder, which is not shipped. It takes a RecurrentAutoencoder as the encoder.

    Args:
        weight: Factor on its loss; 0 leaves the objective out.
    """

    needs_audio = True
    uses_embedding = False

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__(weight)

    def build(self, model: EmotionModel) -> None:
        require(
            isinstance(model.encoder, RecurrentEncoder),
            "Reconstruction needs a RecurrentAutoencoder as --model.encoder. Use the spectrogram_autoencoder recipe.",
        )
        assert isinstance(model.encoder, RecurrentEncoder)
        self.decoder = Decoder(model.encoder)

    def forward(self, step: Step) -> Loss:
        encoder = step.model.encoder
        assert isinstance(encoder, RecurrentEncoder)
        pieces = encoder.cut(*encoder.stem(step.views.audio))
        codes = encoder.codes(pieces)
        if not self.training and len(codes) == 1:  # one vector has no spread, which would look like a collapse
            return Loss(codes.sum(), 0)
        steady = spread_over_frames(weighted_means(pieces.steps, pieces.lengths), pieces.lengths)
        sums = {
            "steady_loss": (steady - pieces.steps).square().mean(1).sum(),  # the least without a sense of time
            "direction": direction(spread_over_frames(codes.detach(), pieces.lengths)),
        }
        return Loss(self.decoder.errors(codes, pieces).sum(), len(pieces.steps), sums)
