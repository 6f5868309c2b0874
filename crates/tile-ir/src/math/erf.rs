//! The error function: a polynomial up to 1, and beyond that one minus the exponential of another.

use super::real::{Fit, Real};
use super::{Arithmetic, exp};

/// `erf(x) / x - 1` in powers of `x²`, for `|x| <= 1`.
const NEAR: Fit = Fit {
    single: &[
        7.806903e-5,
        -0.0007997853,
        0.005187162,
        -0.026853347,
        0.11283579,
        -0.37612626,
        0.12837917,
    ],
    double: &[
        -7.616231146723053e-10,
        1.3620809610265666e-8,
        -1.61848439478662e-7,
        1.6444248609170233e-6,
        -1.4924472467213095e-5,
        0.00012055280792214049,
        -0.0008548325492852342,
        0.005223977596857045,
        -0.02686617064196873,
        0.1128379167093698,
        -0.37612638903183343,
        0.12837916709551256,
    ],
};

/// `ln(1 - erf(x))` in powers of `x - 1`, up to where `erf` rounds to 1.
const FAR: Fit = Fit {
    single: &[
        8.974096e-5,
        -0.0014800316,
        0.009451667,
        -0.041261796,
        -0.84317243,
        -2.6389627,
        -1.8496056,
    ],
    double: &[
        -5.418343092519421e-12,
        1.3302612549569851e-10,
        -1.4678364925434655e-9,
        9.45854091875586e-9,
        -3.725383635541054e-8,
        6.89343933890551e-8,
        1.8290499032717929e-7,
        -2.1002931429614903e-6,
        9.63828017699192e-6,
        -2.7173999732954172e-5,
        2.6282890268130297e-5,
        0.00023732148204095457,
        -0.00197790249581719,
        0.010033825387247139,
        -0.041561098045068266,
        -0.8431072563584283,
        -2.6389675142347944,
        -1.8496055099332482,
    ],
};

#[inline(always)]
pub(super) fn erf<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let (size, saturated) = (x.abs(), if A::DOUBLE { 6.0 } else { 4.0 });
    let near = (x * x).polynomial(&NEAR).mul_add(size, size);
    let (series, power) = exp::factors((size.at_most(saturated) - 1.0).polynomial(&FAR));
    size.above(1.0).select((-series).mul_add(power, 1.0), near).flipped(x.sign())
}
