"""These fail when Lightning or PyTorch changes a private name that synclab uses."""

import inspect
import threading
from datetime import timedelta

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint, StochasticWeightAveraging, WeightAveraging
from pytorch_lightning.strategies import DDPStrategy
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data import DataLoader

from synclab import _upstream
from synclab.integrations.lightning import patches
from synclab.integrations.lightning.patches.cluster_loop import ClusterLoop
from synclab.integrations.loop import patches as loop_patches
from tests.support import Toy, on_ranks


@pytest.fixture
def trainer():
    return Trainer(accelerator="cpu", barebones=True)


def test_the_loop_still_broadcasts_through_the_replaced_method(trainer):
    assert "self._broadcast_sigterm_tensor()" in inspect.getsource(trainer.fit_loop.epoch_loop.advance)


def test_the_loop_still_validates_by_the_clock_that_is_overruled(trainer):
    source = inspect.getsource(trainer.fit_loop.epoch_loop._should_check_val_fx)
    assert "trainer._val_check_time_interval" in source
    assert "now - self.trainer._last_val_time >= interval" in source


def test_the_replaced_handler_is_registered_and_sets_the_flag(trainer):
    connector = trainer._signal_connector
    assert "self._sigterm_notifier_fn" in inspect.getsource(connector.register_signal_handlers)
    with patches.Patches(trainer) as patched:
        patched.end_lockstep(lambda: patches.stop_for_sigterm(trainer))
        connector._sigterm_notifier_fn(15, None)
    assert trainer.received_sigterm


def test_the_requeue_handler_is_replaced_until_it_is_restored(trainer):
    connector, signals = trainer._signal_connector, []
    assert "self._slurm_sigusr_handler_fn" in inspect.getsource(connector.register_signal_handlers)
    with patches.Patches(trainer) as patched:
        requeue = patched.defer_requeue(lambda: signals.append("deferred"))
        connector._slurm_sigusr_handler_fn(10, None)
    assert signals == ["deferred"] and "scontrol" in inspect.getsource(requeue.func)
    assert connector._slurm_sigusr_handler_fn == requeue.func


def test_a_thread_s_frame_can_be_found():
    assert _upstream.current_frame(threading.get_ident()).f_back is inspect.currentframe()


def detached(context):
    layer = torch.nn.Linear(1, 1, bias=False)
    wrapper = DistributedDataParallel(layer)
    output = wrapper(torch.tensor([1.0 + context.worker.rank]))
    _upstream.detach_reducer(wrapper)
    output.backward()
    return layer.weight.grad.item()


def test_a_detached_reducer_leaves_gradients_alone():
    assert on_ranks(2, detached) == [1, 2]


def test_a_hook_can_go_before_an_optimisers_others():
    optimizer, heard = torch.optim.SGD(torch.nn.Linear(1, 1).parameters()), []
    optimizer.register_step_post_hook(lambda *_: heard.append("theirs"))
    _upstream.hook_first_after_step(optimizer, lambda *_: heard.append("ours"))
    optimizer.step()
    assert heard == ["ours", "theirs"]


def test_a_global_hook_can_still_put_one_of_an_optimisers_own_last():
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters())
    heard = []

    def ours(*_):
        heard.append("ours")

    optimizer.register_step_pre_hook(ours)
    optimizer.register_step_pre_hook(lambda *_: heard.append("theirs"))
    with register_optimizer_step_pre_hook(lambda *_: _upstream.hook_last_before_step(optimizer, ours)):
        optimizer.step()
    assert heard == ["theirs", "ours"]


def test_a_wrapper_that_never_ran_the_constructor_can_run_hooks():
    class Wrapper(torch.optim.Optimizer):
        def __init__(self):
            pass

        def step(self):
            heard.append("step")

    optimizer = Wrapper()
    heard = []
    with _upstream.running_step_hooks(optimizer):
        optimizer.register_step_post_hook(lambda *_: heard.append("hook"))
        optimizer.step()
    assert heard == ["step", "hook"]
    assert not vars(optimizer)


def test_the_calls_for_lists_of_tensors_do_what_loops_would():
    values, others = [torch.tensor([1.0, 9.0])], [torch.tensor([2.0, 3.0])]
    _upstream.divide_each(values, 2)
    _upstream.copy_each(others, values)
    _upstream.zero_each(values)
    assert others[0].tolist() == [0.5, 4.5]
    assert values[0].tolist() == [0, 0]


def test_a_loaders_twin_takes_the_new_batch_sampler_and_leaves_the_loader_alone():
    loader = DataLoader(range(9), 4, collate_fn=sum)
    assert loader._iterator is None
    assert list(_upstream.with_batch_sampler(loader, [[8], [1, 2]])) == [8, 3] and list(loader) == [6, 22, 8]


def test_the_loop_still_runs_through_the_methods_that_the_cluster_loop_replaces(trainer):
    loop = trainer.fit_loop.epoch_loop
    run, advance = inspect.getsource(loop.run), inspect.getsource(loop.advance)
    assert "self.on_run_start(data_fetcher)" in run and "self.advance(data_fetcher)" in run
    assert "self.update_lr_schedulers(" in advance and "is_last_batch = data_fetcher.done" in advance
    cluster_loop = ClusterLoop(trainer)
    before = loop.state_dict()
    with cluster_loop.own_step(rewind=2):
        assert loop.batch_idx == -3
    assert loop.state_dict() == before and cluster_loop.may_stop


def test_a_loss_scaler_still_asks_the_optimiser_before_a_step_that_it_skips():
    weight, scaler, heard = torch.ones(1, requires_grad=True), torch.amp.GradScaler("cpu"), []
    optimizer = torch.optim.SGD([weight])
    scaler.scale(weight * torch.inf).backward()
    with loop_patches.before_loss_scaler_steps(optimizer, lambda: heard.append(weight.item())):
        scaler.step(optimizer)
    assert heard == [1] and weight == 1


def after_ddp(context):
    layer, seen = torch.nn.Linear(1, 1, bias=False), []
    wrapper = DistributedDataParallel(layer)
    layer.weight.register_hook(
        lambda _: loop_patches.after_this_backward(lambda: seen.append(layer.weight.grad.item()))
    )
    wrapper(torch.tensor([1.0 + context.worker.rank])).backward()
    torch.distributed.group.WORLD.set_timeout(timedelta(seconds=77))
    return seen, _upstream.timeout_of_default_group(torch.device("cpu")).seconds


def test_a_call_after_backward_sees_ddp_s_mean_and_the_group_s_timeout_can_be_read():
    assert on_ranks(2, after_ddp) == [([1.5], 77)] * 2


def broadcasts_heard(_context):
    wrapper, heard = DistributedDataParallel(torch.nn.BatchNorm1d(1)), []
    _upstream.around_buffer_broadcasts(wrapper, lambda own: lambda: heard.append(own()))
    wrapper(torch.ones(2, 1))
    return len(heard)


def test_ddp_still_broadcasts_its_buffers_through_the_wrapped_method():
    assert on_ranks(2, broadcasts_heard) == [1, 1]


def test_lightning_still_broadcasts_and_steps_through_the_replaced_names(trainer):
    assert "_sync_module_states(self.model)" in inspect.getsource(DDPStrategy.setup)
    assert "with _InfiniteBarrier():" in inspect.getsource(trainer._data_connector.prepare_data)
    assert "**self._ddp_kwargs" in inspect.getsource(DDPStrategy._setup_model)
    assert "._on_before_batch_transfer(batch" in inspect.getsource(trainer.fit_loop.epoch_loop.advance)
    assert "self._current_fx_name" in inspect.getsource(Toy.log)


def test_a_training_step_that_returns_none_is_still_refused_in_these_words(trainer):
    assert patches.REFUSAL_OF_NONE in inspect.getsource(
        trainer.fit_loop.epoch_loop.automatic_optimization._training_step
    )


def test_a_manual_step_can_be_counted(trainer):
    module = Toy()
    module.automatic_optimization = False
    trainer.strategy.connect(module)
    patches.count_manual_step(trainer)
    assert trainer.global_step == 1


def test_a_tensor_counts_its_writes():
    tensor = torch.zeros(2)
    before = _upstream.writes_to(tensor)
    tensor[:1].add_(1)
    assert _upstream.writes_to(tensor) > before


def test_the_names_that_ddp_ignores_are_found():
    layer = torch.nn.Linear(1, 1)
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(layer, ["bias"])
    assert _upstream.names_ddp_ignores(layer) == {"bias"}


def test_the_checkpoints_path_can_be_chosen_before_it_is_loaded(trainer):
    assert "self.resume_start(" in inspect.getsource(
        trainer._checkpoint_connector._restore_modules_and_callbacks
    )
    patches.before_resuming(trainer, lambda path: f"not {path}")
    with pytest.raises(FileNotFoundError, match="not this"):
        trainer._checkpoint_connector.resume_start("this", weights_only=True)


def test_callbacks_still_keep_their_interval_and_their_average(trainer):
    assert patches.checkpoint_interval(ModelCheckpoint(train_time_interval=timedelta(1))) == timedelta(1)
    for callback in (WeightAveraging(), StochasticWeightAveraging(0.1)):
        callback.setup(trainer, Toy(), "fit")
        assert isinstance(patches.averaged_model(callback), torch.nn.Module)


def test_the_last_checkpoint_and_the_logged_values_are_still_where_they_were(trainer):
    parse = type(trainer._checkpoint_connector)._parse_ckpt_path
    assert list(inspect.signature(parse).parameters)[1:3] == ["state_fn", "ckpt_path"]
    assert "no last checkpoint available" in inspect.getsource(parse)
    loop = ClusterLoop(trainer)
    trainer.fit_loop.epoch_loop._results.log("training_step", "loss", torch.ones(()), on_epoch=True)
    assert loop.epoch_reductions() == {}
    assert "self.log_metrics(" in inspect.getsource(trainer._logger_connector.update_train_step_metrics)


def counted_and_aborted(_context):
    before = _upstream.collectives_issued()
    torch.distributed.all_reduce(torch.ones(1))
    issued, group = _upstream.collectives_issued() - before, torch.distributed.new_group()
    _upstream.abort_process_group(group)
    with pytest.raises(ValueError, match="Invalid process group"):
        torch.distributed.destroy_process_group(group)
    return issued


def test_collectives_are_counted_and_a_group_can_be_aborted():
    assert on_ranks(1, counted_and_aborted) == [1]


def test_operators_and_autograd_nodes_still_tell_what_they_were_given():
    heard = []

    class Listening(_upstream.OperatorMode):
        def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
            heard.append(_upstream.arguments_by_name(operator, args, kwargs))
            return operator(*args, **kwargs)

    values = 2 * torch.ones(3, requires_grad=True)
    total = values.sum()
    with Listening():
        scaled = total * 0.5
    assert heard[0]["other"] == 0.5 == _upstream.saved_by(scaled.grad_fn, "other")
    assert _upstream.is_scalar_node(scaled.grad_fn) and not _upstream.is_scalar_node(values.grad_fn)
    assert torch.nn.parallel.distributed._DDPSink._backward_cls.__name__ == "_DDPSinkBackward"


def test_the_loop_still_builds_the_step_s_arguments_there(trainer):
    assert "self._build_kwargs(OrderedDict(), batch, batch_idx)" in inspect.getsource(
        trainer.fit_loop.epoch_loop.advance
    )
