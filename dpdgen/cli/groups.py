"""Options that several commands share. A group's signature is its options; those left out are not passed on."""

from typing import Annotated, Any

from typer import Argument, Option

from dpdgen.errors import InputError

Values = dict[str, Any]


def _given(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None and value is not False}


def data(
    data: Annotated[
        list[str] | None,
        Argument(help="Folders in OpenDPD's layout, or files with both signals. Default: a simulated PA."),
    ] = None,
    pa_in: Annotated[list[str] | None, Option(metavar="FILE[:VARIABLE]", help="The PA's input.")] = None,
    pa_out: Annotated[
        list[str] | None, Option(metavar="FILE[:VARIABLE]", help="The PA's output. Repeat for several captures.")
    ] = None,
    sample_rate: Annotated[float | None, Option(metavar="HZ", help="Where the files do not say.")] = None,
    out_sample_rate: Annotated[float | None, Option(metavar="HZ", help="Of the output, if it differs.")] = None,
    bandwidth: Annotated[float | None, Option(metavar="HZ", help="Of all carriers. Default: measured.")] = None,
    carriers: Annotated[int | None, Option(help="Equal carriers that fill the bandwidth.")] = None,
    through: Annotated[
        str | None, Option(metavar="FILE", help="The receiver's recording of the input, with the PA bypassed.")
    ] = None,
    no_align: Annotated[bool, Option("--no-align", help="The capture is aligned already.")] = False,
) -> Values:
    values = _given(locals())
    return {"align": not values.pop("no_align", False), **values}


def learning(
    learning: Annotated[str | None, Option(metavar="direct|ilc|indirect", help="Default: direct.")] = None,
    target_gain: Annotated[str | None, Option(metavar="peak|mean|linear|NUMBER", help="Default: peak.")] = None,
    wanted: Annotated[
        str | None, Option(metavar="FILE", help="What the radio is to send. Default: the captured input.")
    ] = None,
    correct_modulator: Annotated[
        bool, Option("--correct-modulator", help="The image and carrier leakage are the transmitter's.")
    ] = False,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    fixed_loss: Annotated[float | None, Option(metavar="DB", help="Allowed to fixed point. Default: 0.2.")] = None,
    adjacent_weight: Annotated[float | None, Option(help="Of their error in direct learning. Default: 8.")] = None,
    optimiser: Annotated[str | None, Option(metavar="lm|adam", help="For dense networks. Default: lm.")] = None,
    activation: Annotated[
        str | None, Option(metavar="relu|tanh", help="Default: relu; tanh for dense networks.")
    ] = None,
) -> Values:
    return _given(locals())


def dictionary(
    memory: Annotated[int | None, Option(metavar="M", help="Delays in the window. Default: 200.")] = None,
    order: Annotated[int | None, Option(metavar="P", help="Highest order. Default: 7.")] = None,
    lookahead: Annotated[int | None, Option(help="Delays of the window that lie ahead. Default: 20.")] = None,
    iq_products: Annotated[bool, Option("--iq-products", help="Add products of two rotated taps.")] = False,
    carrier_phase: Annotated[bool, Option("--carrier-phase", help="Add terms in the carrier's phase.")] = False,
    mrmr_form: Annotated[str | None, Option(metavar="quotient|difference", help="Default: quotient.")] = None,
) -> Values:
    return _given(locals())


def goal(
    model: Annotated[str | None, Option(metavar="fsnn|pnn|mp|gmp|lut", help="Default: fsnn.")] = None,
    recipe: Annotated[str | None, Option(metavar="best|paper", help="Default: best.")] = None,
    max_flops: Annotated[int | None, Option(help="Default: 400, without another budget or target.")] = None,
    max_ops: Annotated[int | None, Option(help="A budget at DPD Arena's prices.")] = None,
    target_nmse: Annotated[float | None, Option(metavar="DB", help="The cheapest model that reaches it.")] = None,
    target_aclr: Annotated[float | None, Option(metavar="DB", help="The cheapest predicted to meet it.")] = None,
    like: Annotated[str | None, Option(metavar="FILE.dpd", help="Refit this model's weights.")] = None,
    hidden: Annotated[str | None, Option(metavar="W,W,...", help="A dense network's layer widths.")] = None,
    keep: Annotated[int | None, Option(metavar="K", help="Features of the paper's network.")] = None,
) -> Values:
    values = _given(locals())
    if hidden is not None:
        try:
            values["hidden"] = tuple(map(int, hidden.split(",")))
        except ValueError:
            raise InputError(f"--hidden is a list of widths such as 10,8, not {hidden!r}.") from None
    return values


def hardware(
    name: Annotated[str | None, Option(help="Of the top module and the C functions. Default: dpd.")] = None,
    lanes: Annotated[int | None, Option(metavar="1|2|4|8", help="Samples a clock. Default: 1.")] = None,
    coefficients: Annotated[str | None, Option(metavar="fixed|reloadable", help="Default: fixed.")] = None,
    max_dsp: Annotated[int | None, Option(help="DSP blocks that all lanes together may use.")] = None,
    clock_mhz: Annotated[float | None, Option(help="The clock to pipeline for.")] = None,
    tlast: Annotated[bool, Option("--tlast", help="Carry tlast with the samples.")] = False,
    tuser_bits: Annotated[int | None, Option(help="Carry a tuser of this width.")] = None,
    clear_history: Annotated[bool, Option("--clear-history", help="Forget the past after tlast.")] = False,
) -> Values:
    return _given(locals())


GROUPS = {group.__name__: group for group in (data, learning, dictionary, goal, hardware)}
