"""AdamW, by PyTorch's fused kernel."""

from torch import Tensor
from torch.optim.adamw import adamw

from maskmill_trainer.optim.adam import AdamVariant
from maskmill_trainer.optim.optimizer import Group


class AdamW(AdamVariant):
    def first_state(self, weight: Tensor, group: Group) -> dict[str, Tensor]:
        # The fused kernel reads the step on the device too.
        return {name: tensor.to(weight.device) for name, tensor in super().first_state(weight, group).items()}

    def update(self, group: Group) -> None:
        adamw(
            params=group["params"],
            grads=[weight.grad for weight in group["params"]],
            exp_avgs=self.state_of(group, "exp_avg"),
            exp_avg_sqs=self.state_of(group, "exp_avg_sq"),
            max_exp_avg_sqs=[],
            state_steps=self.state_of(group, "step"),
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=self.settings.beta1,
            beta2=self.settings.beta2,
            eps=self.settings.epsilon,
            lr=group["lr"],
            weight_decay=group["weight_decay"],
        )
